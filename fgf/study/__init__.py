"""Studies: their data, the stages that train on it, and the workspace that stores both. Start at runner.py."""
