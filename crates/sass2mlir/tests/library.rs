//! The library, as a program with threads of its own uses it.

use std::{fs, path::Path, sync::Barrier, thread};

use sass_emulator::Launch;
use sass2mlir::{
    Error, Inputs, Session, Status, apply, assemble, crosscheck, disasm, extract, harvest, run,
    scan,
};

/// Makes each call on `cubin`, writing into `folder`, and returns all that they gave.
fn call_everything(
    session: &Session,
    cubin: &Path,
    folder: &Path,
) -> impl PartialEq + std::fmt::Debug + use<> {
    let (inputs, original) = (Inputs::new([cubin]), fs::read(cubin).unwrap());
    let scanner = scan::Criteria::default().load(session).unwrap();
    let summary =
        scan::scan(session, &inputs, &scanner, &Default::default(), |_| Ok(())).unwrap().summary;
    assert_eq!(Status::from(&summary), Status::Found);

    let mut listing = Vec::new();
    disasm::disasm(session, &inputs, &Default::default(), &mut listing).unwrap();
    let listing = String::from_utf8(listing).unwrap();
    assert!(listing.contains("Function : reduce"));

    let mut images = Vec::new();
    extract::extract(session, &inputs, &[], Some(&folder.join("images")), |_, path| {
        fs::read(path.unwrap()).map(|bytes| images.push(bytes))
    })
    .unwrap();
    assert!(images == [original.clone()]);

    let (ir, output) = (folder.join("ir"), folder.join("new.cubin"));
    let (lifted, _) = harvest::harvest(session, &inputs, &[], &ir).unwrap();
    let (compared, status) = crosscheck::crosscheck(session, &Inputs::new([&ir])).unwrap();
    assert_eq!((compared.instructions, status), (lifted.instructions, Status::Fine));
    let options =
        assemble::Options { sources: vec![ir], into: cubin.into(), output, ..Default::default() };
    assemble::assemble(session, &options).unwrap();
    assert!(fs::read(&options.output).unwrap() == original);

    let (config, output) = (folder.join("pad.toml"), folder.join("padded.cubin"));
    fs::write(&config, "[[pass]]\nname = 'pad'\nmode = 'apply'").unwrap();
    let options = apply::Options {
        input: cubin.into(),
        config,
        output: Some(output.clone()),
        ..Default::default()
    };
    assert_eq!(apply::apply(session, &options, |_| Ok(())).unwrap(), Status::Fine);
    let padded = fs::read(output).unwrap();
    assert!(padded != original);
    (summary, listing, lifted, blake3::hash(&padded))
}

#[test]
fn threads_that_call_at_once_get_what_one_gets_alone() {
    const THREADS: usize = 4;
    let cubin = sass_testkit::cubin("infer.cu", "sm_90", &[]);
    let (shared, start) = (Session::default(), Barrier::new(THREADS));
    let call =
        |session: &Session| call_everything(session, &cubin, tempfile::tempdir().unwrap().path());
    let results = thread::scope(|scope| {
        let (shared, start, call) = (&shared, &start, &call);
        let threads: [_; THREADS] = std::array::from_fn(|nth| {
            scope.spawn(move || {
                start.wait();
                if nth % 2 == 0 { call(shared) } else { call(&Session::default()) }
            })
        });
        threads.map(|thread| thread.join().unwrap())
    });
    let alone = call(&shared);
    results.iter().for_each(|result| assert_eq!(*result, alone));
}

#[test]
fn an_input_is_protected_from_all_sessions_until_its_own_ends() {
    let (cubin, folder) =
        (sass_testkit::cubin("infer.cu", "sm_90", &[]), tempfile::tempdir().unwrap());
    let (copy, ir) = (folder.path().join("copy.cubin"), folder.path().join("ir"));
    fs::write(&copy, [fs::read(&cubin).unwrap(), vec![0; 8]].concat()).unwrap();
    let reader = Session::default();
    harvest::harvest(&reader, &Inputs::new([&copy]), &[], &ir).unwrap();
    let options =
        assemble::Options { sources: vec![ir], into: cubin, output: copy, ..Default::default() };
    let refusal = assemble::assemble(&Session::default(), &options).unwrap_err();
    assert!(refusal.to_string().ends_with("the output would replace an input"), "{refusal}");
    drop(reader);
    assemble::assemble(&Session::default(), &options).unwrap();
}

#[test]
fn a_caller_can_match_errors() {
    let (session, cubin) = (Session::default(), sass_testkit::cubin("infer.cu", "sm_90", &[]));
    let list = |path: &Path, function: &str| {
        let options = disasm::Options { functions: vec![function.into()], ..Default::default() };
        disasm::disasm(&session, &Inputs::new([path]), &options, Vec::new()).unwrap_err()
    };
    assert!(matches!(list(&cubin, "absent").root(), Error::NoFunction(name) if name == "absent"));
    assert!(matches!(list(&sass_testkit::repository("README.md"), "*").root(), Error::NoCubin));

    let launch = Launch::new([1; 3], [1; 3], Vec::new());
    let options = run::Options {
        function: Some("reduce".into()),
        launch,
        arguments: Vec::new(),
        records: None,
    };
    let error = run::run(&session, &Inputs::new([&cubin]), &options, &()).err().unwrap();
    assert!(
        matches!(error, Error::Run(run::Error::Arguments { parameters, .. }) if !parameters.is_empty())
    );
}
