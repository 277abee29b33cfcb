"""Cost, policies, plans and forecasts."""
