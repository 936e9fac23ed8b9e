//! Source files as symbols: outlines, what an edit touched, and a structural three-way merge.
