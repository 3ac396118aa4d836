"""The cliff finder: models from outside the zoo, and the steps on which they lose time."""
