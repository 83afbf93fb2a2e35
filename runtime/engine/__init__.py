"""What plays a run: the scheduler, the runners, the task driver, the gateway and the recorder."""
