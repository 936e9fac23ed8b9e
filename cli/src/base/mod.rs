//! What every other folder uses: failures, output, the terminal and the user's settings.

pub mod failure;
pub mod https;
pub mod input;
pub mod json_file;
pub mod output;
pub mod preferences;
pub mod program;
pub mod rendered;
pub mod reporter;
pub mod stdio;
pub mod terminal;
pub mod text;
pub mod user_tools;
