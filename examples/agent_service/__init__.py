"""A text-to-SQL service with two engines, whose default follows the current release."""
