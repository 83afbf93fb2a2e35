"""Reading what a model wrote. Every protocol, method and judge reads through here.

    reasoning    sets aside what the model only thought
    calls        turns a reply into an action, with `written_calls` for a call that was left in the text
    arguments    gives arguments the types of their schema, and says what is wrong with them
    verdicts     reads the reply of a judge, a responder or a method's writer
    literals     parses data, and `numbers` an amount in prose

What has one sensible reading is taken, so that a score does not measure a server's parser. Nothing is ever
completed or chosen between: the model is told instead.
"""
