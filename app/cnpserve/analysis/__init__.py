"""What the command line does with a file's points: targets, answers, checks and plots."""
