"""Forms: reading Camunda Modeler's, filling them with values, and checking those. No SQL and no HTML."""
