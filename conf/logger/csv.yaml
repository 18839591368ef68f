# Only the CSV log, which is always written.
{}
