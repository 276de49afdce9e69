"""The sidebar's sections, one for each of an artist's jobs. They lay out the operators of the other modules."""
