//! State dicts as `torch.save` writes them: a zip archive, or before PyTorch 1.6 a run of pickles.
//!
//! candle reads only the first kind, and trusts the sizes that it finds there.

use std::collections::HashMap;
use std::io::Cursor;

use candle_core::{DType, Device, Tensor};
use zip::{CompressionMethod, ZipArchive};

use super::pickle::{Id, Kind, Pickle, malformed, number, take};
use crate::model::Tensors;
use crate::support::error::{quoted, within_limit};
use crate::{Error, Result};

const ZIP: &[u8] = b"PK\x03\x04";
/// The start of a pickle of PyTorch's magic number.
const OLD_FORMAT: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46";

type Storages<'a> = HashMap<String, &'a [u8]>;

pub fn is_torch(file: &[u8]) -> bool {
    file.starts_with(ZIP) || file.starts_with(OLD_FORMAT)
}

/// Reads the file's vectors and matrices of floats. A classifier needs no other tensors.
pub fn state_dict(file: &[u8], check: &dyn Fn() -> Result<()>) -> Result<Tensors> {
    let (pickle, storages) = if file.starts_with(ZIP) { open_zip(file)? } else { open_old(file)? };
    let (mut tensors, mut copied) = (Tensors::default(), 0usize);
    for (name, view) in views(&pickle)? {
        check()?;
        let (Some(dtype), 1..=2) = (view.dtype, view.shape.len()) else { continue };
        // Tied weights share a storage, and a hostile file could repeat one without end.
        copied = copied.saturating_add(
            view.shape.iter().fold(view.width, |n, &side| n.saturating_mul(side.max(1))),
        );
        within_limit("the size of the file's tensors in bytes", copied, 2 * file.len())?;
        let outside = || malformed(format!("the tensor {} lies outside its storage", quoted(name)));
        let bytes = storages
            .get(view.storage)
            .and_then(|storage| view.gather(storage))
            .ok_or_else(outside)?;
        tensors.put(name, &Tensor::from_raw_buffer(&bytes, dtype, &view.shape, &Device::Cpu)?);
    }
    Ok(tensors)
}

fn open_zip(file: &[u8]) -> Result<(Pickle<'_>, Storages<'_>)> {
    let mut archive = ZipArchive::new(Cursor::new(file)).map_err(malformed)?;
    let (mut pickle, mut storages) = (None, Storages::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(malformed)?;
        let content =
            (entry.data_start().filter(|_| entry.compression() == CompressionMethod::Stored))
                .and_then(|start| file.get(start as usize..)?.get(..entry.size() as usize))
                .ok_or_else(|| malformed("an entry of its archive is compressed or cut short"))?;
        match entry.name().map_err(malformed)?.split('/').collect::<Vec<_>>()[..] {
            [_, "data.pkl"] => pickle = Some(content),
            [_, "data", key] => drop(storages.insert(key.to_owned(), content)),
            [_, "byteorder"] if content != b"little" => return Err(malformed("it is big-endian")),
            _ => {}
        }
    }
    Ok((Pickle::read(&mut pickle.ok_or_else(|| malformed("it has no data.pkl"))?)?, storages))
}

/// Three pickles of preamble, the state dict, the storages' keys, then each storage after its length.
fn open_old(mut file: &[u8]) -> Result<(Pickle<'_>, Storages<'_>)> {
    (0..3).try_for_each(|_| Pickle::read(&mut file).map(drop))?;
    let (pickle, keys) = (Pickle::read(&mut file)?, Pickle::read(&mut file)?);
    let widths: HashMap<_, _> =
        views(&pickle)?.into_iter().map(|(_, it)| (it.storage, it.width)).collect();
    let mut storages = Storages::new();
    for &key in &keys.objects[keys.root].items {
        let known = keys.text(key).and_then(|key| widths.get_key_value(key));
        let (key, width) =
            known.ok_or_else(|| malformed("it lists a storage that no tensor uses"))?;
        let length = number(&mut file, 8)?.saturating_mul(*width);
        storages.insert((*key).to_owned(), take(&mut file, length)?);
    }
    Ok((pickle, storages))
}

/// Where a tensor's elements are in a storage.
struct View<'a> {
    storage: &'a str,
    /// This is `None` unless the elements are floats.
    dtype: Option<DType>,
    width: usize,
    offset: usize,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

fn views<'a>(pickle: &Pickle<'a>) -> Result<Vec<(&'a str, View<'a>)>> {
    let entry = |&[key, value]: &[Id; 2]| {
        let name = pickle.text(key).ok_or_else(|| malformed("it is not a state dict"))?;
        within_limit("the length of a tensor's name", name.len(), 1000)?;
        let view = pickle.view(value).ok_or_else(|| {
            let problem = format!("the entry {} of the PyTorch file is not a tensor", quoted(name));
            Error::unsupported(problem, "Save it with torch.save(model.state_dict(), path).")
        })?;
        Ok((name, view))
    };
    pickle.objects[pickle.root].items.as_chunks().0.iter().map(entry).collect()
}

impl<'a> Pickle<'a> {
    fn text(&self, id: Id) -> Option<&'a str> {
        if let Kind::Text(text) = self.objects[id].kind { Some(text) } else { None }
    }

    fn size(&self, id: Id) -> Option<usize> {
        if let Kind::Integer(size) = self.objects[id].kind { size.try_into().ok() } else { None }
    }

    fn sizes(&self, id: Id) -> Option<Vec<usize>> {
        let items = Some(&self.objects[id].items).filter(|items| items.len() <= 8)?;
        items.iter().map(|&item| self.size(item)).collect()
    }

    fn view(&self, id: Id) -> Option<View<'a>> {
        let kind = |id: Id| self.objects[id].kind;
        let Kind::Call { function, arguments } = kind(id) else { return None };
        let Kind::Global("torch._utils", "_rebuild_tensor_v2") = kind(function) else {
            return None;
        };
        let [storage, offset, shape, strides, ..] = self.objects[arguments].items[..] else {
            return None;
        };
        let Kind::Persistent(storage) = kind(storage) else { return None };
        let [_, class, key, ..] = self.objects[storage].items[..] else { return None };
        let Kind::Global("torch", class) = kind(class) else { return None };
        let (dtype, width) = match class {
            "DoubleStorage" => (Some(DType::F64), 8),
            "FloatStorage" => (Some(DType::F32), 4),
            "HalfStorage" => (Some(DType::F16), 2),
            "BFloat16Storage" => (Some(DType::BF16), 2),
            "LongStorage" => (None, 8),
            "IntStorage" => (None, 4),
            "BoolStorage" | "ByteStorage" => (None, 1),
            _ => return None,
        };
        let storage = self.text(key).filter(|key| key.len() <= 100)?;
        Some(View {
            storage,
            dtype,
            width,
            offset: self.size(offset)?,
            shape: self.sizes(shape)?,
            strides: self.sizes(strides)?,
        })
    }
}

impl View<'_> {
    /// Copies the elements out in row order. Sizes and strides are below 2^31, so no index
    /// overflows.
    fn gather(&self, storage: &[u8]) -> Option<Vec<u8>> {
        let ((rows, down), (columns, across)) = match (&self.shape[..], &self.strides[..]) {
            (&[columns], &[across]) => ((1, 0), (columns, across)),
            (&[rows, columns], &[down, across]) => ((rows, down), (columns, across)),
            _ => return None,
        };
        let mut bytes = Vec::with_capacity(rows * columns * self.width);
        for row in 0..rows {
            for column in 0..columns {
                let start = (self.offset + row * down + column * across).checked_mul(self.width)?;
                bytes.extend_from_slice(storage.get(start..)?.get(..self.width)?);
            }
        }
        Some(bytes)
    }
}
