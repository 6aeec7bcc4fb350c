"""Load, resize, run and save encoders; select the device and precision; write model cards."""
