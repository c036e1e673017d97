"""An ice force that a network learns from runs of the DEM."""
