"""The rubric audit, the published scales, and the LLM judge."""
