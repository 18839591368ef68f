"""Training with Lightning. Start at datamodule.py and lightning_module.py."""
