//! Refuses work that cannot fit, before it starts.

use std::path::Path;

use sysinfo::System;

use crate::{Error, Result};

/// Asking the system would cost more than a job this small.
const NEGLIGIBLE_BYTES: u64 = 32 << 20;

/// What a job takes at its peak, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub memory: u64,
    pub disk: u64,
}

impl Needs {
    /// Fails with the amounts if the job cannot run with its output in `folder`.
    pub fn check(self, job: &str, folder: &Path) -> Result<()> {
        check_memory(job, self.memory)?;
        if self.disk > NEGLIGIBLE_BYTES
            && let Some(disk) = folder.ancestors().find_map(|path| rustix::fs::statvfs(path).ok())
            // Some network and FUSE file systems report no size at all.
            && disk.f_blocks > 0
            && let available = disk.f_bavail.saturating_mul(disk.f_frsize)
            && self.disk > available
        {
            return Err(Error::Disk { job: job.into(), folder: folder.into(), needed: self.disk, available });
        }
        Ok(())
    }
}

pub fn check_memory(job: &str, needed: u64) -> Result<()> {
    if needed <= NEGLIGIBLE_BYTES {
        return Ok(());
    }
    let mut system = System::new();
    system.refresh_memory();
    // A container's page cache gives way under pressure; only its resident memory does not.
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    let available = system.available_memory().min(container);
    if needed > available { Err(Error::Memory { job: job.into(), needed, available }) } else { Ok(()) }
}
