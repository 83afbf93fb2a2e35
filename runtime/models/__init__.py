"""Everything between a provider-neutral `Request` and a `Reply`. A call passes through:

    client.py       `ModelClient`, which makes the call, reads the reply and works out its cost
    body.py         builds the body, also for a reader of the log
    sanitize.py     repairs the history, since providers refuse one that holds a malformed tool call
    providers/      one wire format for each API, with no I/O, and what each provider's errors mean
    truncation.py   notices a prompt that the server shortened without a word
    http.py         sends the body, and retries with back-off
    rate_limit.py   decides when an attempt may start

Every reply is paid for, and retrying a bad one would bias a score. So the first complete reply is returned
even if it is refused, cut off or malformed: that is the model's result. Only an attempt that brought no reply
is retried, and the usage that it reported is passed on to be logged. If retrying cannot help, `ServiceError`
fails the one call, while `Paused` stops a run in which no call could succeed, as when the key is wrong.

Nothing is imported here, so that importing the package does not load an HTTP library.
"""
