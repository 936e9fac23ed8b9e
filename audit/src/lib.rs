//! Replays a Lonca log and holds every decision, fact, merge and ref to it.
