proc refuse_other_cuda_major {} {
    if {![module-info mode load]} return
    set majors {}
    if {[info exists ::env(@VARIABLE@)]} {set majors [split $::env(@VARIABLE@) :]}
    if {[info exists ::env(LOADEDMODULES)]} {
        foreach module [split $::env(LOADEDMODULES) :] {
            if {[regexp -nocase {^cuda/([0-9]+)[.]} $module -> major]} {lappend majors $major}
        }
    }
    foreach major $majors {
        if {$major ne "@MAJOR@"} {
            error "[module-info name] is for CUDA @MAJOR@, and conflicts with a loaded module for CUDA $major."
        }
    }
}
refuse_other_cuda_major
prepend-path @VARIABLE@ @MAJOR@
