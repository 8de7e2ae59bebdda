//! Runs a program of the machine that may hang.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::report;

/// Whether the program succeeded in time, and what it printed on both streams or why it did not run.
pub fn run(command: &mut Command, limit: Duration) -> Result<(bool, String)> {
    let mut log = tempfile::tempfile()?;
    command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => return Ok((false, error.to_string())),
    };
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(status) = child.try_wait()? {
            let mut output = Vec::new();
            log.rewind()?;
            log.read_to_end(&mut output)?;
            return Ok((status.success(), String::from_utf8_lossy(&output).into_owned()));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    // A process that waits for a hung GPU may not end even now, so it is not waited for.
    child.kill()?;
    Ok((false, format!("it did not end within {}", report::count(limit.as_secs() as usize, "second"))))
}
