//! A deterministic gatekeeper for AI coding agents.
