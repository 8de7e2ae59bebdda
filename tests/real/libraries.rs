//! The libraries beyond the usual set, each from its real wheel.

use crate::support::kit::kit;
use crate::support::sandbox::{Sandbox, component};

/// A program that sets `version` by a call into the library.
struct Program {
    component: &'static str,
    /// The flag that sets its version, if it is a product.
    flag: &'static str,
    header: &'static str,
    library: &'static str,
    call: &'static str,
    prints: &'static str,
}

const PROGRAMS: &[Program] = &[
    Program {
        component: "cutensor",
        flag: "--cutensor 2.9.0",
        header: "cutensor.h",
        library: "cutensor",
        call: "version = cutensorGetVersion();",
        prints: "20900",
    },
    Program {
        component: "cusparselt",
        flag: "--cusparselt 0.10.0",
        header: "cusparseLt.h",
        library: "cusparseLt",
        call: "cusparseLtGetProperty(MINOR_VERSION, &version);",
        prints: "10",
    },
    Program {
        component: "cudss",
        flag: "--cudss 1.0.0",
        header: "cudss.h",
        library: "cudss",
        call: "cudssGetProperty(MAJOR_VERSION, &version);",
        prints: "1",
    },
    Program {
        component: "nvcomp",
        flag: "--nvcomp 6.0.0",
        header: "nvcomp.h",
        library: "nvcomp",
        call: "nvcompProperties_t all; nvcompGetProperties(&all); version = all.version;",
        prints: "6000",
    },
    Program {
        component: "cufile",
        flag: "",
        header: "cufile.h",
        library: "cufile",
        call: "cuFileGetVersion(&version);",
        prints: "1150",
    },
    Program {
        component: "npp",
        flag: "",
        header: "npp.h",
        library: "nppc",
        call: "version = nppGetLibVersion()->major;",
        prints: "13",
    },
    Program {
        component: "nvjpeg",
        flag: "",
        header: "nvjpeg.h",
        library: "nvjpeg",
        call: "nvjpegGetProperty(MAJOR_VERSION, &version);",
        prints: "13",
    },
    Program {
        component: "nvfatbin",
        flag: "",
        header: "nvFatbin.h",
        library: "nvfatbin",
        call: "unsigned minor; nvFatbinVersion((unsigned*)&version, &minor);",
        prints: "13",
    },
];

#[test]
fn a_program_links_each_further_library_and_loads_it_from_a_tree() {
    let sandbox = Sandbox::new();
    let source = format!("--source {}", kit("wheels").display());
    for Program { component: name, flag, header, library, call, prints } in PROGRAMS {
        let selection = format!("--cuda 13.0.2 {flag} --component {name} {source}");
        sandbox.run(&format!("lock {selection} --no-part-pins")).succeeds();
        let manifest = sandbox
            .run(&format!("fetch {selection} --locked --json --out {name}"))
            .succeeds()
            .never_says("warning")
            .json();
        sandbox.write(
            "main.cc",
            format!("#include <cstdio>\n#include <{header}>\nint main() {{ int version = -1; {call} printf(\"%d\", version); }}\n"),
        );
        let run = sandbox.shell(&format!("eval \"$($CUDAPIN env {name})\"; g++ main.cc -l{library}; ./a.out"));
        assert_eq!(run.succeeds().stdout, *prints, "{name}");

        // The rpath must be where pip puts the library.
        let entry = component(&manifest, name);
        let text = |field: &serde_json::Value| field.as_str().unwrap().to_owned();
        let (wheel, rpath, suffix) =
            (text(&entry["archive"]["filename"]), text(&entry["rpath"]), text(&entry["library_suffix"]));
        sandbox
            .shell(&format!("unzip -Z1 {:?} {rpath}/lib{library}.so.{suffix}", kit("wheels").join(wheel)))
            .succeeds();
    }
}
