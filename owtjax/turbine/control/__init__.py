"""Generator torque and blade pitch control."""
