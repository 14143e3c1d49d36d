//! The suite finds what is wrong with a backend, and says what it did not test.

mod flawed;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use axten_conformance::{Outcome, Report, Size, Suite, check, run};
use axten_tensor_core::Device;
use flawed::{Flaw, Flawed};

/// The message of the case whose name starts so, which must have failed.
fn fault<'a>(report: &'a Report, name: &str) -> &'a str {
    match &report.cases().iter().find(|case| case.name.starts_with(name)).expect(name).outcome {
        Outcome::Failed(fault) => fault,
        other => panic!("{name}: {other:?}"),
    }
}

#[test]
fn each_flaw_fails_the_case_for_it_even_in_the_short_suite() {
    let rows = [
        (Flaw::IgnoresOffsets, "copy/source offset: u8", "the destination at [0]: expected "),
        (Flaw::IgnoresOffsets, "copy/destination offset: u8", "the destination at [0]: expected "),
        (Flaw::IgnoresTransferOffsets, "transfer/write 21 u8 at 7", "the destination at [0]: expected "),
        (Flaw::WalksForward, "copy/negative stride: u8", "the destination at [0]: expected "),
        (Flaw::Overruns, "copy/whole: u8", "the storage outside the destination at [257]: expected "),
        (Flaw::Overruns, "tile/f32 [100] repeats=[2], into contiguous", "the storage outside the destination at [203]"),
        (Flaw::ClaimsZeros, "storage/u8 [17] zeros after reuse", "zeros at [0]: expected 0, got 165"),
        (Flaw::WrapsFloats, "cast/300.0 in f32 [1] dtype=u8", "the result at [0]: expected 255, got 44"),
        (Flaw::PanicsAtRank8, "copy/rank 8: u8", "panic: too many axes"),
    ];
    for (flaw, name, message) in rows {
        let report = Suite::new().size(Size::Short).run(flawed::device(Some(flaw)));
        assert!(!report.is_success() && report.passed().count() > 0, "{flaw:?}: {report}");
        assert!(fault(&report, name).starts_with(message), "{flaw:?}: {}", fault(&report, name));
        assert!(format!("{report:#}").contains(name), "{flaw:?}: {report}");
    }
}

#[test]
#[should_panic(expected = "FAILED copy/negative stride: u8 [131] by [-1] at 130 to [131]\n    the destination at [0]")]
fn the_one_line_panics_with_the_case() {
    check(flawed::device(Some(Flaw::WalksForward)));
}

#[test]
fn what_is_not_registered_is_skipped() {
    let report = run(flawed::device(None));
    assert!(report.is_success(), "{report}");
    for case in report.passed() {
        assert!(!["sum", "tile_grad", "address"].contains(&case.group()) && !case.name.contains("bf16"), "{case}");
    }
    let printed = report.to_string();
    for reason in ["no storage for bf16, bool", "no `sum` kernel for complex128, f32", "buffers have no address"] {
        assert!(printed.contains(reason), "{printed}");
    }
    assert!(report.passed().any(|case| case.name.starts_with("copy/whole: u16")), "u16 stands in for f16");
}

#[test]
fn a_name_finds_one_case_in_each_size() {
    let names =
        |size| -> Vec<_> { Suite::new().size(size).run("cpu").cases().iter().map(|case| case.name.clone()).collect() };
    let (short, standard) = (names(Size::Short), names(Size::Standard));
    let mut distinct = BTreeSet::new();
    assert_eq!(standard.iter().find(|&name| !distinct.insert(name)), None);
    assert_eq!(short.iter().find(|name| !distinct.contains(name)), None);
    let name = short.iter().rfind(|name| name.starts_with("copy/random")).unwrap();
    assert_eq!(Suite::new().filter(name).run("cpu").passed().count(), 1);
}

/// An emulated device may move only some 300,000 elements a second.
#[test]
fn the_smaller_sizes_stay_small() {
    for (size, most) in [("short", 600_000), ("standard", 1_500_000)] {
        let device = Device::from_backend(&flawed::ALL_DTYPES, 0, Flawed::default());
        Suite::new().size(size.parse().unwrap()).check(&device);
        let moved = device.backend_as::<Flawed>().unwrap().moved.load(Relaxed);
        println!("{size}: {moved} elements");
        assert!(moved <= most, "{size}: {moved} elements");
    }
}

#[test]
fn running_nothing_is_no_success() {
    let report = run("nowhere:0");
    assert!(!report.is_success() && fault(&report, "open").contains("no backend `nowhere`"), "{report}");
    let report = Suite::new().filter("no such case").run("cpu");
    assert!(!report.is_success() && report.to_string().ends_with("no case ran"), "{report}");
    assert!("huge".parse::<Size>().unwrap_err().to_string().contains("short, standard and large"));
}
