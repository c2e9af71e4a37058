"""The eval-pipeline command."""
