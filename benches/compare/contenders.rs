//! How each tool is run and timed.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{fs, io, thread};

use liblzma::bufread::XzDecoder;
use liblzma::stream::MtStreamBuilder;

use crate::support::bazel::{Flavor, Workspace};
use crate::support::kit::{kit, python};
use crate::support::sandbox::{CUDAPIN, Run, Sandbox};

/// One repository for each archive, as rules_ml_toolchain has. A new ROUND refetches; `idle` ones only empty it.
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

pub struct Contenders {
    pub sandbox: Sandbox,
    workspace: Workspace,
    round: Cell<usize>,
    served: PathBuf,
}

impl Contenders {
    pub fn new(served: &Path) -> Self {
        let workspace = Workspace::new(Flavor::Bzlmod7);
        workspace.write("archive.bzl", BAZEL_RULE);
        Self { sandbox: Sandbox::new(), workspace, round: Cell::new(0), served: served.to_owned() }
    }

    /// Empties every cache and output.
    pub fn clear(&self) {
        self.workspace.sandbox.shell("rm -rf repository-cache").succeeds();
        self.sandbox.shell("rm -rf cache uv-cache out; sync").succeeds();
    }

    /// The tools take turns, so that noise hits them alike. The two others swap places every round, so that each tool
    /// follows each other one as often: memory that the last one has just freed is the cheapest to use.
    pub fn race(&self, work: &Work, url: &str, rounds: usize, warm: bool) -> String {
        let name = &work.files[0].0;
        let runners: [(&str, &dyn Fn() -> f64); 3] = [
            ("cudapin", &|| seconds(self.cudapin(work, url))),
            ("Bazel", &|| self.bazel(work, url)),
            match name.ends_with(".whl") {
                true => ("uv", &|| seconds(self.uv(work, url))),
                false => ("decoding alone", &|| self.decode_xz(name)),
            },
        ];
        let mut times = vec![Vec::new(); runners.len()];
        self.clear();
        // The first round warms Bazel's JVM, the page cache and, where wanted, the tools' caches.
        for round in 0..=rounds {
            let mut order: Vec<_> = (0..runners.len()).collect();
            order[1..].rotate_left(round % 2);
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
        let others =
            runners.iter().zip(&times).skip(1).map(|((name, _), times)| {
                format!("; {name} {:.2} s ({:.2} times)", median(times), median(times) / ours)
            });
        format!("cudapin {ours:.2} s{}", others.collect::<String>())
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

    /// What liblzma's decoder takes on all cores with no limit on memory, before any download, SHA-256 or file written.
    fn decode_xz(&self, name: &str) -> f64 {
        let archive = fs::read(self.served.join(name)).unwrap();
        let cores = thread::available_parallelism().unwrap().get() as u32;
        let started = Instant::now();
        let stream =
            MtStreamBuilder::new().threads(cores).memlimit_threading(u64::MAX).memlimit_stop(u64::MAX).decoder();
        let decoder = XzDecoder::new_stream(&archive[..], stream.unwrap());
        io::copy(&mut io::BufReader::with_capacity(128 << 10, decoder), &mut io::sink()).unwrap();
        started.elapsed().as_secs_f64()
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

fn seconds(mut command: Command) -> f64 {
    let started = Instant::now();
    command.outcome().succeeds();
    started.elapsed().as_secs_f64()
}

pub fn median(times: &[f64]) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}
