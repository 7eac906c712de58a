"""The choices of `experiment=`, and the program that turns the study's into results/."""
