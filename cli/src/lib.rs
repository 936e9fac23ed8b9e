//! The part of the `lonca` program that reads what harnesses send. It does no I/O, and is a library
//! so that it can be fuzzed.

#[path = "agent/tool_call/mod.rs"]
pub mod tool_call;

/// Other names for [`tool_call`] and its items.
pub mod deed {
    pub use crate::tool_call::{
        Edit, Reader, Replacement, ToolCall as Deed, text, with_server_apart,
    };

    /// See [`crate::tool_call::claude`].
    pub mod claude {
        pub use crate::tool_call::claude::read as deed;
    }

    /// See [`crate::tool_call::codex`].
    pub mod codex {
        pub use crate::tool_call::codex::read as deed;
    }

    /// See [`crate::tool_call::copilot`].
    pub mod copilot {
        pub use crate::tool_call::copilot::read as deed;
    }

    /// See [`crate::tool_call::gemini`].
    pub mod gemini {
        pub use crate::tool_call::gemini::read as deed;
    }

    /// See [`crate::tool_call::opencode`].
    pub mod opencode {
        pub use crate::tool_call::opencode::read as deed;
    }
}
