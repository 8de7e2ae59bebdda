//! Follows a guide of the manual as its reader would.
//!
//! A block whose first line is a comment with a file's name is saved as that file. In a `console` block, each line
//! that starts with `$ ` is run, and must print the lines below it, in which `...` stands for any text.

use super::bazel::MODULE;
use super::sandbox::Outcome;

const END_OF_STEP: &str = "-- end of the step, with status ";

pub struct Guide {
    steps: Vec<Step>,
}

struct Step {
    command: String,
    shown: Vec<String>,
}

impl Guide {
    pub fn read(name: &str) -> Self {
        let page = std::fs::read_to_string(format!("{MODULE}/docs/guides/{name}.md")).unwrap();
        let file_name = regex::Regex::new(r"^(?:#|//) ([\w./]+\.\w+)\n").unwrap();
        let mut steps: Vec<Step> = Vec::new();
        for (language, body) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            if let Some(name) = file_name.captures(body) {
                let command = format!("install -Dm644 /dev/stdin {} <<'END_OF_FILE'\n{body}END_OF_FILE", &name[1]);
                steps.push(Step { command, shown: Vec::new() });
            }
            for line in body.replace("\\\n", "").lines().filter(|line| language == "console" && !line.is_empty()) {
                match line.strip_prefix("$ ") {
                    Some(command) => steps.push(Step { command: command.into(), shown: Vec::new() }),
                    None => steps.last_mut().unwrap().shown.push(line.into()),
                }
            }
        }
        assert!(steps.iter().any(|step| !step.shown.is_empty()), "{name} shows no output");
        Self { steps }
    }

    /// `run` is given the whole guide as one script for bash.
    #[track_caller]
    pub fn follow(&self, run: impl FnOnce(&str) -> Outcome) {
        let steps = self.steps.iter().map(|step| format!("{}\necho \"{END_OF_STEP}$?\"\n", step.command));
        let printed = run(&format!("set +e; exec 2>&1\n{}", steps.collect::<String>())).stdout;
        println!("{printed}");
        let mut rest = printed.as_str();
        for Step { command, shown } in &self.steps {
            let (output, after) = rest.split_once(END_OF_STEP).unwrap_or_else(|| panic!("{command} never ended"));
            let (status, after) = after.split_once('\n').unwrap();
            rest = after;
            // A guide shows a command that fails together with its error.
            let shows_failure = shown.iter().any(|line| line.to_lowercase().contains("error: "));
            assert_eq!(status != "0", shows_failure, "{command} has the status {status}");
            let mut lines = output.lines();
            for line in shown.iter().filter(|line| line.trim() != "...") {
                let pattern = line.trim().split("...").map(regex::escape).collect::<Vec<_>>().join(".*");
                let pattern = regex::Regex::new(&format!("^{pattern}$")).unwrap();
                assert!(lines.any(|line| pattern.is_match(line.trim())), "{command} does not print {line:?}");
            }
        }
    }
}
