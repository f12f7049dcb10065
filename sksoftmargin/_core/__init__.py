"""What the estimators share with the runtime. Everything here needs numpy alone."""
