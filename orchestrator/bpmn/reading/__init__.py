"""The parts of `orchestrator.bpmn.reader`. XML and vendor dialects end here."""
