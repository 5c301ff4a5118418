"""What PyTorch scripts say that means little here: device boilerplate and old spellings."""
