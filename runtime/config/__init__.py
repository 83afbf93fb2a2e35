"""What a user configures: options, settings, model profiles and plug-ins."""
