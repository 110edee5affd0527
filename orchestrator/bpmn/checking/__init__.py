"""The graph checks behind `orchestrator.bpmn.checks`, one module for each kind of finding."""
