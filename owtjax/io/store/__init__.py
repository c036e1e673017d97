"""The files that owtjax writes and reads back: saved models, forecasts and sweeps."""
