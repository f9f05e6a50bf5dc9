//! What the host does for a pass that calls a user's device function.

use std::{collections::BTreeMap, path::Path};

use sass_common::{Diagnostic, Source};
use sass_cubin::{Cubin, Function};
use sass_isa::{Table, Word};
use sass_link::{Error, Linked, Manifest, Process, Site, Tool};
use sass_signatures::{Place, Selector};

use crate::{
    Memory,
    config::{self, Entry, Setting},
};

/// What a pass has asked the host to load, during its `create`.
#[derive(Default)]
pub struct Requests {
    /// The key of the condition.
    pub condition: Option<String>,
    /// The keys of the tool's file, function and types, and the words of each parameter.
    pub tool: Option<([String; 3], Vec<u32>)>,
}

/// The condition and the tool that a pass has [requested](Requests).
#[derive(Debug, Default)]
pub struct Calling {
    selector: Option<Selector>,
    tool: Option<Tool>,
}

/// What the condition selects in one cubin, and the tool as it is linked for that cubin.
#[derive(Default)]
pub struct Plan {
    /// The number of each instruction that is selected.
    pub sites: BTreeMap<Place, u32>,
    /// The tool, or why this cubin cannot have it.
    pub linked: Option<Result<Linked, String>>,
    manifest: Option<Manifest>,
}

impl Calling {
    pub fn new(requests: Requests, entry: &Entry, config: &Source) -> Result<Self, Diagnostic> {
        let is_stray = |(key, it): &(&String, &Setting)| {
            it.is_table && requests.condition.as_ref() != Some(*key)
        };
        if let Some((_, table)) = entry.options.iter().find(is_stray) {
            return Err(config.error(table.value.clone(), config::NO_TABLE));
        }
        let selector = requests.condition.map(|key| match entry.options.get(&key) {
            Some(setting) => Selector::parse(config, config::value_of(config, setting)?),
            None => Ok(Selector::all()),
        });
        let selector = selector.transpose()?;
        let tool = requests.tool.map(|(keys, words)| open_tool(entry, config, &keys, &words));
        Ok(Self { selector, tool: tool.transpose()? })
    }

    /// Selects among `functions`, which are in order, and links the tool if anything is selected.
    /// Without `memory`, the cubin is to carry a manifest.
    pub fn plan(
        &self,
        cubin: &Cubin,
        table: &Table,
        functions: &[Function],
        memory: Option<&dyn Memory>,
    ) -> Plan {
        let wanted = |index| functions.binary_search_by_key(&index, |it| it.index()).is_ok();
        let select = |it: &Selector| it.select(&sass_load::program(cubin, table), wanted);
        let places = self.selector.as_ref().map(select).unwrap_or_default();
        if places.is_empty() && (self.selector.is_some() || self.tool.is_none()) {
            return Plan::default();
        }
        let mut linked = Err(Error::Process("the process lends no memory".into()));
        let mut link = |process: &mut dyn Process| {
            let sites = places.iter().filter_map(|&it| describe(cubin, table, it)).collect();
            linked = process.number(sites).and_then(|first| {
                let tool = self.tool.as_ref().map(|it| it.link(cubin, table, process));
                Ok((first, tool.transpose()?))
            });
        };
        let mut manifest = None;
        match memory.ok_or_else(|| Manifest::of(cubin)) {
            Ok(memory) => memory.with_process(&mut link),
            Err(Ok(earlier)) => link(manifest.insert(earlier)),
            Err(Err(cause)) => linked = Err(cause),
        }
        let (first, linked) = match linked {
            Ok((first, linked)) => (first, linked.map(Ok)),
            Err(cause) => (0, Some(Err(cause.to_string()))),
        };
        Plan { sites: places.into_iter().zip(first..).collect(), linked, manifest }
    }
}

impl Plan {
    /// Whether the new code holds addresses that only `run` provides.
    pub fn needs_emulator(&self) -> bool {
        self.manifest.as_ref().is_some_and(|it| it.variables().next().is_some())
    }

    /// `image` with its manifest, if it is to carry one.
    pub fn complete(&self, image: Vec<u8>) -> Result<Vec<u8>, String> {
        let Some(manifest) = &self.manifest else { return Ok(image) };
        let cubin = Cubin::parse(&image).map_err(|cause| cause.to_string())?;
        cubin
            .with_section(Manifest::SECTION, &manifest.to_bytes())
            .map_err(|cause| cause.to_string())
    }
}

fn describe(cubin: &Cubin, table: &Table, Place { function, offset }: Place) -> Option<Site> {
    let function = cubin.function(function)?;
    let word = function.code().get(offset.0 as usize..).and_then(|rest| Word::all(rest).next());
    let text =
        word.and_then(|it| table.decode(it, offset)).map(|it| it.to_string()).unwrap_or_default();
    let (file, line) =
        function.source_location(offset).map(|it| (it.file.to_owned(), it.line)).unzip();
    let instruction = text.trim_end_matches([' ', ';']).to_owned();
    Some(Site { function: function.name().to_owned(), offset, instruction, file, line })
}

fn open_tool(
    entry: &Entry,
    config: &Source,
    keys: &[String; 3],
    words: &[u32],
) -> Result<Tool, Diagnostic> {
    let pass = entry.name.get_ref();
    let blame = |setting: &Setting, cause: &dyn std::fmt::Display| {
        config.error(setting.value.clone(), format_args!("{pass}: {cause}"))
    };
    let required = |key: &String| match entry.options.get(key) {
        Some(setting) if setting.items.len() == 1 => Ok((setting, &setting.items[0])),
        Some(setting) => Err(blame(setting, &"expected one value, not a list")),
        None => {
            Err(config.error(entry.name.span(), format_args!("{pass} needs the option `{key}`")))
        }
    };
    let [file, function, types] = keys;
    let ((file, path), (function, name)) = (required(file)?, required(function)?);
    let mut tool =
        Tool::open(&Path::new(&config.name).with_file_name(path)).map_err(|it| blame(file, &it))?;
    tool.choose(name, words).map_err(|it| blame(function, &it))?;
    if let Some(setting) = entry.options.get(types) {
        for item in &setting.items {
            let (variable, kind) =
                item.rsplit_once(':').ok_or_else(|| blame(setting, &"expected NAME:TYPE"))?;
            let kind = kind.parse().map_err(|it| blame(setting, &it))?;
            tool.show(variable, kind).map_err(|it| blame(setting, &it))?;
        }
    }
    Ok(tool)
}
