"""The programs: Hydra composes a config, which is validated into typed settings before it goes further."""
