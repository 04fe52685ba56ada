"""Free coordinates for a posterior, and the changes of variable that bring it near a standard normal."""
