"""A companion that listens before it advises, remembers, and audits every turn."""
