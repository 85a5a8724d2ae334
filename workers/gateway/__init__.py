"""The one route to models: keys, budgets, retries and receipts."""
