//! Compares the model with this machine's loader, on random graphs of small libraries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;

use super::{Disk, Fault, Files, Object, Process, Reason, Scope, SearchPath};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
/// The loader searches the last but one before `y` if the processor suits it, and never the last.
const FOLDERS: [&str; 6] = ["x", "y", "z/z", "p/x86_64", "y/glibc-hwcaps/x86-64-v2", "y/glibc-hwcaps/unknown"];
const BUILDS_OF_EACH: usize = 10;
const CASES: usize = 1500;

/// Its arguments come in threes: the library that calls `dlopen` or `-`, the name to open, and `g` for `RTLD_GLOBAL`.
/// After each call it prints the files that are loaded, and at the first failure it stops.
const PROBE: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
static int print(struct dl_phdr_info *info, size_t size, void *data) { return !printf("%s ", info->dlpi_name); }
int main(int count, char **words) {
  for (char **step = words + 1; *step; step += 3) {
    void *(*call)(const char *, int) = dlopen;
    if (*step[0] != '-') call = dlsym(dlopen(step[0], RTLD_NOW | RTLD_NOLOAD), "open_from_here");
    if (!call(step[1], RTLD_NOW | (*step[2] == 'g' ? RTLD_GLOBAL : 0))) return fputs(dlerror(), stderr), 1;
    dl_iterate_phdr(print, 0);
    puts("");
  }
}"#;

struct Bench {
    folder: tempfile::TempDir,
    random: Rng,
}

impl Bench {
    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(relative)
    }

    fn compile(&self, source: &str, arguments: &str) {
        std::fs::write(self.path("source.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(self.folder.path()).args(["-w", "-fPIC", "source.c", "-Wl,--no-as-needed"]);
        assert!(cc.args(arguments.split_whitespace()).arg("-ldl").status().unwrap().success(), "{arguments}");
    }

    fn one_of<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn search_list(&mut self) -> String {
        let absolute = self.path("case/y").display().to_string();
        let entries = [
            "$ORIGIN/../p/${PLATFORM}",
            "$ORIGIN/../l/$LIB",
            "$ORIGIN",
            "${ORIGIN}/../x",
            "$ORIGIN/../y",
            "$ORIGIN/../z/z",
            "$ORIGIN/../../x",
            &absolute,
        ];
        let chosen: Vec<_> = (0..self.random.usize(1..4)).map(|_| self.one_of(&entries)).collect();
        chosen.join(":")
    }

    fn rpath_flags(&mut self) -> String {
        match self.one_of(&["", "disable", "disable", "enable", "enable"]) {
            "" => String::new(),
            kind => format!("-Wl,--{kind}-new-dtags,-rpath,{}", self.search_list()),
        }
    }

    /// The library `name` has the function `old_<name>`, and perhaps `new_<name>`. There are six ways to version them.
    fn build_library(&mut self, name: &str, versioning: usize, uses: &str, flags: &str) {
        let hidden = format!("int former() {{}} __asm__(\".symver former, new_{name}@V2\");");
        let new = format!("int new_{name}() {{}}");
        let (extra, script) = [
            (&new[..], ""),
            ("", ""),
            (&new, "V1 { old_*; }; V2 { new_*; } V1;"),
            ("", "V1 { old_*; };"),
            (&new, "V1 { old_*; new_*; }; V2 {} V1;"),
            (&hidden, "V1 { old_*; }; V2 {} V1;"),
        ][versioning];
        std::fs::write(self.path("versions"), script).unwrap();
        let script = if script.is_empty() { "" } else { "-Wl,--version-script=versions" };
        let hash = self.one_of(&["gnu", "sysv"]);
        let source = format!(
            "#include <dlfcn.h>\nint old_{name}() {{}} {extra} {uses}\n\
             void *open_from_here(const char *name, int mode) {{ void *volatile h = dlopen(name, mode); return h; }}"
        );
        self.compile(&source, &format!("-shared -Wl,-soname,lib{name}.so,--hash-style={hash} {script} {flags}"));
    }

    /// Each build is linked against some other libraries, which may form circles, and uses symbols of any.
    fn build_pool(&mut self) {
        for (name, versioning) in NAMES.iter().flat_map(|name| [(name, 0), (name, 2)]) {
            self.build_library(name, versioning, "", &format!("-o link-{name}{versioning}.so"));
        }
        for (name, build) in NAMES.iter().flat_map(|name| (0..BUILDS_OF_EACH).map(move |build| (name, build))) {
            let (mut uses, mut flags) = (String::new(), format!("-o {name}{build} {}", self.rpath_flags()));
            for other in NAMES.iter().filter(|other| *other != name) {
                let is_linked = self.random.u8(..10) < 4;
                if is_linked {
                    flags += &format!(" link-{other}{}.so", self.one_of(&[0, 2]));
                }
                if is_linked || self.random.u8(..10) == 0 {
                    let symbol = format!("{}_{other}", self.one_of(&["old", "old", "new"]));
                    let weak = self.one_of(&["", "", "", "__attribute__((weak))"]);
                    uses += &format!("{weak} int {symbol}(); int use_{other}() {{ return {symbol}(); }}");
                }
            }
            let versioning = self.one_of(&[0, 1, 2, 2, 2, 3, 4, 5]);
            self.build_library(name, versioning, &uses, &flags);
        }
        std::fs::create_dir_all(self.path("case/bin")).unwrap();
        for (program, kind) in [("plain", ""), ("rpath", "disable"), ("runpath", "enable")] {
            let rpath =
                if kind.is_empty() { String::new() } else { format!("-Wl,--{kind}-new-dtags,-rpath,$ORIGIN/../x") };
            self.compile(PROBE, &format!("{rpath} -o case/bin/{program}"));
        }
    }

    /// Fills the folders with builds, links to builds, files for another CPU, and files that are no libraries.
    fn lay_out(&mut self) {
        for (folder, name) in FOLDERS.iter().flat_map(|folder| NAMES.map(|name| (folder, name))) {
            let path = self.path(&format!("case/{folder}/lib{name}.so"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::remove_file(&path).ok();
            let build = format!("{name}{}", self.random.usize(..BUILDS_OF_EACH));
            let build = self.path(&build);
            match self.random.u8(..40) {
                0 => std::fs::write(path, [b'x'; 1000]).unwrap(),
                1..3 => {
                    let mut bytes = std::fs::read(build).unwrap();
                    bytes[18] = object::elf::EM_RISCV.0 as u8;
                    std::fs::write(path, bytes).unwrap();
                }
                3..8 => std::os::unix::fs::symlink(build, path).unwrap(),
                8..34 => std::fs::hard_link(build, path).unwrap(),
                _ => {}
            }
        }
    }

    /// Returns what the case has exercised.
    fn compare(&mut self, machine: &SearchPath) -> Vec<String> {
        self.lay_out();
        let library_path = if self.random.bool() { self.search_list() } else { String::new() };
        let search = SearchPath { library_path: SearchPath::split_library_path(&library_path), ..machine.clone() };
        let program = format!("case/bin/{}", self.one_of(&["plain", "rpath", "runpath"]));
        let (program, disk, case) = (self.path(&program), Disk::default(), self.path("case"));
        let (mut process, _) = Process::start(&disk, &search, &program, disk.open(&program).unwrap().unwrap());
        let ours = |process: &Process| -> Vec<_> {
            process.ids().skip(1).filter(|id| process.get(*id).path.starts_with(&case)).collect()
        };

        let mut probe = Command::new(&program);
        let (mut predicted, mut faults) = (Vec::new(), Vec::new());
        while faults.is_empty() && predicted.len() < 3 {
            let file = format!("lib{}.so", self.one_of(&NAMES));
            let by_path = case.join(self.one_of(&FOLDERS)).join(&file).display().to_string();
            let caller = self.random.choice(ours(&process)).filter(|_| self.random.bool());
            let name = if caller.is_some() || self.random.u8(..4) == 0 { file } else { by_path };
            let (scope, letter) = self.one_of(&[(Scope::Local, "l"), (Scope::Global, "g")]);
            probe.arg(caller.map_or(Path::new("-"), |caller| &process.get(caller).path)).args([&name, letter]);
            faults = process.dlopen(caller.unwrap_or(Process::PROGRAM), &name, scope).faults;
            if faults.is_empty() {
                predicted.push(ours(&process).iter().map(|id| process.get(*id).path.clone()).collect::<Vec<_>>());
            }
        }

        let output = probe.env_clear().env("LD_LIBRARY_PATH", &library_path).output().unwrap();
        let in_line = |line: &str| line.split(' ').map(PathBuf::from).filter(|path| path.starts_with(&case)).collect();
        let real: Vec<Vec<_>> = String::from_utf8_lossy(&output.stdout).lines().map(in_line).collect();
        let context = format!("{probe:?}\n{}\n{faults:?}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(predicted, real, "{context}");
        assert_eq!(faults.is_empty(), output.status.success(), "{context}");

        let kind = |text: String| text.split([' ', '(']).next().unwrap().to_owned();
        let is_inherited =
            |id: &_| matches!(process.get(*id).reason, Reason::Rpath(by) if by != process.get(*id).requester);
        let reasons = ours(&process).into_iter().filter(|_| faults.is_empty()).map(|id| {
            if is_inherited(&id) { "Inherited".into() } else { kind(format!("{:?}", process.get(id).reason)) }
        });
        reasons.chain(faults.first().map(|fault: &Fault| kind(format!("{fault:?}")))).collect()
    }
}

#[test]
fn the_model_names_the_same_files_as_glibc_and_fails_exactly_when_it_does() {
    let mut bench = Bench { folder: tempfile::tempdir().unwrap(), random: Rng::with_seed(2028) };
    bench.build_pool();
    // Whatever `$LIB` and `$PLATFORM` stand for here, they lead to a folder of libraries.
    std::fs::create_dir_all(bench.path("case/l/lib")).unwrap();
    std::fs::create_dir_all(bench.path("case/p")).unwrap();
    for link in ["l/lib64", "l/lib/x86_64-linux-gnu", "l/lib/aarch64-linux-gnu", "p/haswell", "p/aarch64"] {
        std::os::unix::fs::symlink(bench.path("case/x"), bench.path("case").join(link)).unwrap();
    }
    let machine = SearchPath { preload: Vec::new(), ..SearchPath::here() };
    let seen: BTreeSet<_> = (0..CASES).flat_map(|_| bench.compare(&machine)).collect();
    let all = "Inherited LibraryPath MissingVersion NotFound Path Rpath Runpath UndefinedSymbol Unreadable";
    assert_eq!(crate::base::report::join(seen, " "), all);
}

#[test]
fn a_damaged_library_is_refused_or_read_and_never_panics() {
    let mut bench = Bench { folder: tempfile::tempdir().unwrap(), random: Rng::with_seed(2028) };
    bench.build_library("a", 2, "int use() { return puts(0); }", "-Wl,-rpath,$ORIGIN,-z,noseparate-code -o a");
    let whole = std::fs::read(bench.path("a")).unwrap();
    assert!(Object::parse(&whole[..]).is_ok() && Object::parse(&whole[..1000]).is_err());
    let is_refused = |_: &usize| {
        let mut bytes = whole.clone();
        for _ in 0..8 {
            let (start, value) = (bench.random.usize(..4096), bench.one_of(&[0, 1, 0x7f, 0xff]));
            bytes[start..start + bench.random.usize(1..9)].fill(value);
        }
        Object::parse(&bytes[..]).is_err()
    };
    assert!((500..4500).contains(&(0..5000).filter(is_refused).count()));
}
