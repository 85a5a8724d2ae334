"""What the sessions of a run have in common: the `Gateway`, each model's lane, and receipts."""
