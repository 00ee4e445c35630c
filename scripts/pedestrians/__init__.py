"""Six sensors watch a recorded crowd: fusion through `Node`, against a plain tracker."""
