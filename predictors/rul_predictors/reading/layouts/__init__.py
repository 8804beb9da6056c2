"""From the layouts that historians and labs export to one row for each machine and time."""
