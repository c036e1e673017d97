"""The pile and tower, and the loads of water and wind on them."""
