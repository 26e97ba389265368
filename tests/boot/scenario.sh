#!/bin/bash
# Runs in the guest after each boot. test_boot.py reads the verdicts, and takes disk B away for the third boot.
# shellcheck disable=SC2317  # `check` calls its functions by name
set -u
export PATH=/usr/sbin:/usr/bin
boot=$(($(cat /boots 2>/dev/null || echo 0) + 1))
echo "$boot" >/boots
sync /boots /
disk=/dev/disk/by-id/virtio
mounts=(/srv/data /srv/wide /data)

# The name of the function is that of the check.
check() {
	(
		set -ex -o pipefail
		"$1"
	) >/run/check.log 2>&1
	local code=$?
	if ((code == 0)); then echo "passed: $1"; else echo "failed: $1" && tail -n 40 /run/check.log; fi
}

fill() {
	for mount in "${mounts[@]}"; do cp /usr/bin/bash "$mount/$1"; done
}

verify() {
	for mount in "${mounts[@]}"; do cmp /usr/bin/bash "$mount/$1"; done
}

await_mount() {
	while [[ $(systemctl list-jobs --no-legend "$(systemd-escape --path --suffix=mount "$1")") ]]; do sleep 1; done
}

the_documented_lines_mount() {
	echo , | sfdisk -q -X gpt $disk-LONE
	udevadm settle
	mkfs -t platterfs -q -L data $disk-LONE-part1
	mkfs.platterfs -q $disk-WIDE
	mkfs.platterfs -q -L archive $disk-A $disk-B
	mkfs.platterfs -q $disk-SLOW
	udevadm settle
	mkdir -p "${mounts[@]}"
	cat /tests/documented-fstab >>/etc/fstab
	echo "UUID=$(lsblk -no UUID $disk-WIDE) /srv/wide platterfs defaults 0 0" >>/etc/fstab
	mount -a
	for mount in "${mounts[@]}"; do mountpoint "$mount"; done
}

lone_disks_and_pools_mount_at_boot() {
	for mount in "${mounts[@]}"; do
		await_mount "$mount"
		mountpoint "$mount"
	done
}

the_boot_runs_no_other_fsck() {
	[[ $(journalctl -b -o cat -u 'systemd-fsck@*' | grep -ci 'superblock\|ext[234]') == 0 ]]
}

a_reboot_keeps_unsynced_data() {
	verify unsynced
}

the_timers_and_their_services_run() {
	systemctl enable --now platterfs-{status,scrub,defrag}@srv-data.timer
	systemctl start platterfs-{status,scrub,defrag}@srv-data.service
}

a_mount_by_systemd_outlives_the_service_that_asked() {
	systemd-run -q --wait systemd-mount --fsck=no -t platterfs $disk-SLOW /mnt
	head -c 24M /dev/urandom >/mnt/file
	sync /mnt/file
	systemctl stop mnt.mount
}

a_scrub_does_not_block_suspend() {
	mount -t platterfs $disk-SLOW /mnt
	systemctl start --no-block platterfs-scrub@mnt.service
	until pgrep -f 'platterfs scrub'; do sleep 0.1; done
	echo freezer >/sys/power/pm_test
	systemctl start suspend.target
	[[ $(</sys/power/suspend_stats/success) == 1 && $(</sys/power/suspend_stats/fail) == 0 ]]
	umount /mnt
}

an_unmount_keeps_pages_that_were_just_unmapped() {
	local pages='import syscalls
with syscalls.mapped("/mnt/mapped", 8 << 20) as mapping:
    for offset in range(0, 8 << 20, 8192):
        mapping.store(offset, b"x")'
	mount -t platterfs -o cache=4M $disk-SLOW /mnt
	PYTHONPATH=/tests python3 -c "$pages"
	umount /mnt
	mount -t platterfs $disk-SLOW /mnt
	[[ $(tr -cd x </mnt/mapped | wc -c) == 1024 ]]
	umount /mnt
}

nfs_handles_outlive_a_restart_of_the_daemon() {
	echo '/srv/data 127.0.0.1(rw,fsid=1,no_root_squash,no_subtree_check)' >/etc/exports
	systemctl start nfs-server
	mkdir -p /srv/data/deep/er /client
	mount -t nfs -o vers=3,nolock,noac 127.0.0.1:/srv/data /client
	exec 3>>/client/deep/er/file
	echo before >&3
	systemctl stop nfs-server
	systemctl restart srv-data.mount
	systemctl start nfs-server
	echo after >&3
	exec 3>&-
	umount /client
	systemctl stop nfs-server
	[[ $(</srv/data/deep/er/file) == $'before\nafter' ]]
}

a_service_can_write_while_the_system_shuts_down() {
	cmp /usr/bin/bash /srv/data/last-words
}

a_pool_with_a_missing_member_stays_unmounted_and_names_it() {
	await_mount /data
	[[ -z $(findmnt /data) ]]
	journalctl -b -o cat -u data.mount | grep 'serial.*\bB\b'
}

a_degraded_pool_is_writable_and_not_healthy() {
	mount -o degraded /data
	cp /usr/bin/bash /data/degraded
	sync /data/degraded
	local code=0
	platterfs status /data || code=$?
	((code == 3))
}

a_reset_keeps_what_was_synced() {
	cmp /usr/bin/bash /srv/data/synced
	cmp /usr/bin/bash /srv/wide/synced
	cmp /usr/bin/bash /data/degraded
}

a_member_that_returns_brings_its_files() {
	verify unsynced
	platterfs device list /data
	[[ $(platterfs device list /data | grep -c active) == 2 ]]
}

the_core_of_the_mount_tests_passes() {
	cd /tests
	# The emulator is too slow for the two tests of a signal under load.
	PLATTERFS_BUILD=/build python3 -m pytest -q --tb=short mount/test_{posix,listings,mappings}.py \
		-k 'not (loop4k or a_signal_waits or busy_programs)'
}

udevadm settle
case $boot in
1)
	check the_documented_lines_mount
	fill unsynced
	systemctl reboot
	;;
2)
	check lone_disks_and_pools_mount_at_boot
	check the_boot_runs_no_other_fsck
	check a_reboot_keeps_unsynced_data
	check the_timers_and_their_services_run
	check a_mount_by_systemd_outlives_the_service_that_asked
	check a_scrub_does_not_block_suspend
	check an_unmount_keeps_pages_that_were_just_unmapped
	check nfs_handles_outlive_a_restart_of_the_daemon
	systemd-run -q -p RequiresMountsFor=/srv/data -p 'ExecStop=cp /usr/bin/bash /srv/data/last-words' sleep infinity
	systemctl reboot
	;;
3)
	await_mount /srv/data
	check a_service_can_write_while_the_system_shuts_down
	check a_pool_with_a_missing_member_stays_unmounted_and_names_it
	check a_degraded_pool_is_writable_and_not_healthy
	cp /usr/bin/bash /srv/data/synced
	sync /srv/data/synced
	cp /usr/bin/bash /srv/wide/synced
	sync
	sleep 2
	echo b >/proc/sysrq-trigger
	;;
4)
	for mount in "${mounts[@]}"; do await_mount "$mount"; done
	check a_reset_keeps_what_was_synced
	check a_member_that_returns_brings_its_files
	check the_core_of_the_mount_tests_passes
	systemctl poweroff
	;;
esac
