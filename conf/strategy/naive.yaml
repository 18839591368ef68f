# Plain fine-tuning.
{}
