//! How each tool is run and timed.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::{kit, python};
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};

/// One repository for each archive, as rules_ml_toolchain has. Each new value of ROUND makes Bazel fetch it
/// again, and a value that starts with `idle` leaves it empty.
const BAZEL_RULE: &str = "
def _archive(ctx):
    if not ctx.getenv('ROUND').startswith('idle'):
        name = 'archive.zip' if ctx.attr.url.endswith('.whl') else 'archive.tar.xz'
        ctx.download(ctx.attr.url, name, ctx.attr.sha256)
        ctx.extract(name)
        ctx.delete(name)
    ctx.file('BUILD', 'filegroup(name = \"all_files\")')

archive = repository_rule(_archive, attrs = {'url': attr.string(), 'sha256': attr.string()})
";

/// The same job, as cudapin's selection and as the files, with digests, that the others are given.
pub struct Work {
    pub selection: String,
    pub files: Vec<(String, String)>,
}

/// A tool's name, and one run of it that returns the seconds.
pub type Runner<'a> = (&'a str, Box<dyn Fn() -> f64 + 'a>);

pub struct Contenders {
    pub sandbox: Sandbox,
    workspace: Workspace,
    round: Cell<usize>,
    served: PathBuf,
    /// Another build of cudapin to compare with, from the variable CUDAPIN_BASELINE.
    baseline: Option<PathBuf>,
}

impl Contenders {
    pub fn new(served: &Path) -> Self {
        let workspace = Workspace::new(Flavor::Bzlmod7);
        workspace.write("archive.bzl", BAZEL_RULE);
        let baseline = std::env::var_os("CUDAPIN_BASELINE").map(|path| std::fs::canonicalize(path).unwrap());
        Self { sandbox: Sandbox::new(), workspace, round: Cell::new(0), served: served.to_owned(), baseline }
    }

    /// Empties every cache and output.
    pub fn clear(&self) {
        self.workspace.sandbox.shell("rm -rf repository-cache").succeeds();
        self.sandbox.shell("rm -rf cache baseline-cache hardlink-cache mamba uv-cache out; sync").succeeds();
    }

    pub fn race(&self, work: &Work, url: &str, rounds: usize, warm: bool) -> String {
        let mut runners: Vec<Runner> = vec![
            ("cudapin", Box::new(|| seconds(self.cudapin(work, url)))),
            ("Bazel", Box::new(|| self.bazel(work, url))),
        ];
        if work.files[0].0.ends_with(".whl") {
            // uv makes hard links by default.
            let with_hard_links = move || {
                let mut command = self.cudapin(work, url);
                command.args(["--link-mode", "hardlink", "--cache-dir", "hardlink-cache"]);
                seconds(command)
            };
            runners.push(("cudapin with hard links", Box::new(with_hard_links)));
            runners.push(("uv", Box::new(|| seconds(self.uv(work, url)))));
        }
        // A baseline may be older than link stubs.
        if let Some(baseline) = self.baseline.as_ref().filter(|_| !work.selection.contains("stubs")) {
            let run = move || {
                let mut command = self.sandbox.program(baseline);
                command.args(self.cudapin(work, url).get_args()).args(["--cache-dir", "baseline-cache"]);
                seconds(command)
            };
            runners.push(("baseline", Box::new(run)));
        }
        self.take_turns(&runners, rounds, warm)
    }

    /// The tools take turns, so that noise hits them alike. Their order is shuffled every round, because a tool runs
    /// faster after one that has just freed much memory.
    pub fn take_turns(&self, runners: &[Runner], rounds: usize, warm: bool) -> String {
        let mut random = fastrand::Rng::with_seed(1);
        let mut times = vec![Vec::new(); runners.len()];
        self.clear();
        // The first round warms Bazel's JVM, the page cache and, where wanted, the tools' caches.
        for round in 0..=rounds {
            let mut order: Vec<_> = (0..runners.len()).collect();
            random.shuffle(&mut order);
            for index in order {
                self.sandbox.shell("rm -rf out; sync").succeeds();
                let time = runners[index].1();
                times[index].extend((round > 0).then_some(time));
                if !warm {
                    self.clear();
                }
            }
        }
        let ours = median(&times[0]);
        let describe = |((name, _), times): (&Runner, &Vec<f64>)| {
            let (least, most) =
                (times.iter().copied().fold(f64::MAX, f64::min), times.iter().copied().fold(0.0, f64::max));
            format!("{name} {:.2} s ({least:.2} to {most:.2}; {:.2} times)", median(times), median(times) / ours)
        };
        runners.iter().zip(&times).map(describe).collect::<Vec<_>>().join("; ")
    }

    pub fn peak_memory(&self, works: &[&Work], url: &str) -> String {
        let measure = |work: &&Work| {
            self.clear();
            let fetch = self.cudapin(work, url);
            self.sandbox
                .program("/usr/bin/time")
                .args(["--format=%M", "--output=peak", CUDAPIN])
                .args(fetch.get_args())
                .outcome()
                .succeeds();
            let size: u64 = work.files.iter().map(|(name, _)| self.served.join(name).metadata().unwrap().len()).sum();
            format!(
                "{:.0} MB for {} MB",
                self.sandbox.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6,
                size / 1_000_000
            )
        };
        works.iter().map(measure).collect::<Vec<_>>().join("; ")
    }

    fn cudapin(&self, work: &Work, url: &str) -> Command {
        self.sandbox.command(&format!("fetch {} --out out --source {url}", work.selection))
    }

    fn uv(&self, work: &Work, url: &str) -> Command {
        let requirement = |(name, sha256): &(String, String)| {
            format!("{} @ {url}/{name} --hash=sha256:{sha256}\n", name.split('-').next().unwrap())
        };
        self.sandbox.write("requirements.txt", work.files.iter().map(requirement).collect::<String>());
        let mut command = self.sandbox.program(kit("python/bin/uv"));
        command.args("pip install --no-config --no-index --no-deps --require-hashes --cache-dir uv-cache --target out -r requirements.txt --python".split(' ')).arg(python());
        command
    }

    /// With a warm server, less the time of the same command with nothing to fetch.
    pub fn bazel(&self, work: &Work, url: &str) -> f64 {
        let declare = |(index, (name, sha256)): (usize, &(String, String))| {
            format!("archive(name = 'r{index}', url = '{url}/{name}', sha256 = '{sha256}')\n")
        };
        let declarations: String = work.files.iter().enumerate().map(declare).collect();
        self.workspace
            .write("MODULE.bazel", &format!("archive = use_repo_rule('//:archive.bzl', 'archive')\n{declarations}"));
        // set() fetches them all at once; deps() would take one at a time.
        let labels: String = (0..work.files.len()).map(|index| format!("@r{index}//:all_files ")).collect();
        let query = |kind: &str| {
            let mut command = self.workspace.command();
            command.args([
                "query",
                &format!("set({labels})"),
                &format!("--repo_env=ROUND={kind}{}", self.round.replace(self.round.get() + 1)),
            ]);
            seconds(command)
        };
        query("idle");
        let time = -query("idle") + query("fetch");
        query("idle");
        time
    }
}

pub fn seconds(mut command: Command) -> f64 {
    let started = Instant::now();
    command.outcome().succeeds();
    started.elapsed().as_secs_f64()
}

pub fn median(times: &[f64]) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
