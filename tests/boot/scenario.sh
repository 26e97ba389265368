#!/bin/bash
# Runs in the guest after each boot. test_boot.py reads the verdicts, and takes two disks away for the third boot.
# shellcheck disable=SC2317  # `check` calls its functions by name
set -u
export PATH=/usr/sbin:/usr/bin
boot=$(($(cat /boots 2>/dev/null || echo 0) + 1))
echo "$boot" >/boots
sync /boots /
disk=/dev/disk/by-id/virtio
mounts=(/srv/data /srv/wide /srv/mirror /data)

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
	mkfs.platterfs -q -L mirror --copies 2 $disk-HALF1 $disk-HALF2
	mkfs.platterfs -q $disk-SLOW
	udevadm settle
	mkdir -p "${mounts[@]}"
	cat /tests/documented-fstab - >>/etc/fstab <<-LINES
		UUID=$(lsblk -no UUID $disk-WIDE) /srv/wide platterfs defaults 0 0
		LABEL=mirror /srv/mirror platterfs nofail 0 0
	LINES
	mount -a
	for mount in "${mounts[@]}"; do mountpoint "$mount"; done
	# With a file that only B has, the pool cannot do without that disk.
	mkdir /data/on-b
	platterfs layout /data/on-b device=1
	cp /usr/bin/bash /data/on-b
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
	systemctl start platterfs-{health,scrub}.service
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

undo_brings_back_what_network_clients_removed() {
	local share=/srv/data/share before
	mkdir $share
	platterfs layout $share keep=1d
	for name in {nfs,smb}-{removed,replaced}; do cp /usr/bin/bash "$share/$name"; done
	printf '%s\n' '[share]' "path = $share" 'read only = no' 'guest ok = yes' 'force user = root' >>/etc/samba/smb.conf
	systemctl start nfs-server smbd
	mount -t nfs -o vers=3,nolock 127.0.0.1:/srv/data /client
	sleep 60 # younger files need not be kept
	before=@$(date +%s.%N)
	rm /client/share/nfs-removed
	cp /boots /client/share/nfs-replaced
	smbclient -N //127.0.0.1/share -c 'rm smb-removed; put /boots smb-replaced'
	umount /client
	systemctl stop nfs-server smbd
	[[ $(cat $share/* | xargs) == "$boot $boot" ]]
	platterfs undo --to "$before" $share
	for name in {nfs,smb}-{removed,replaced}; do cmp /usr/bin/bash "$share/$name"; done
}

# dm-crypt passes no ATA command on. The emulated drive never says that it sleeps, so the kernel's trace must tell.
a_drive_under_luks_and_lvm_is_named_asked_and_stopped() {
	local tracing=/sys/kernel/tracing event=events/libata/ata_qc_issue key=(--key-file /boots)
	vgcreate -q group /dev/disk/by-id/ata-*_SATA0001
	lvcreate -q -L 512M -n part group
	cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "${key[@]}" /dev/group/part
	cryptsetup open "${key[@]}" /dev/group/part secret
	mkfs.platterfs -q /dev/mapper/secret
	udevadm settle
	mount -t platterfs /dev/mapper/secret /mnt
	dd if=/usr/bin/bash of=/mnt/file conv=fsync
	platterfs status --json /mnt | tee /run/status
	grep -E '"serial": *"SATA0001"' /run/status
	grep -E '"temperature_celsius": *[0-9]' /run/status
	echo 1 >$tracing/$event/enable
	platterfs tune /mnt spindown=8s
	timeout 90 sh -c "until grep -q STANDBYNOW1 $tracing/trace; do sleep 1; done"
	grep -q CHK_POWER $tracing/trace
	echo 0 >$tracing/$event/enable
	umount /mnt
	udevadm settle
	cryptsetup close secret
}

# Stands in for what provides a disk, such as LUKS, and notes what is still mounted when the shutdown takes it away.
provide() {
	local target name
	target=$(systemd-escape --path --template=blockdev@.target "$1")
	name=provider-$(basename "$1")
	cat >"/run/systemd/system/$name.service" <<-UNIT
		[Unit]
		DefaultDependencies=no
		Conflicts=umount.target
		Wants=$target
		Before=$target umount.target
		[Service]
		RemainAfterExit=yes
		ExecStart=true
		ExecStop=sh -c 'grep -c " $2 " /proc/mounts >>/mounted-at-stop; true'
	UNIT
	systemctl start "$name"
}

a_pool_is_made_of_mapped_devices() {
	local number
	for number in 0 1 2; do
		dmsetup create "part-$number" --table "0 262144 linear $disk-SLOW $((number * 262144))"
	done
	mkfs.platterfs -qf /dev/mapper/part-[01]
	mount -t platterfs /dev/mapper/part-0 /mnt
	platterfs device add -f /mnt /dev/mapper/part-2
	for number in 0 1 2; do provide "/dev/mapper/part-$number" /mnt; done
	provide "$(realpath $disk-A)" /data
	provide "$(realpath $disk-B)" /data
	systemd-run -q -p 'RequiresMountsFor=/data /mnt' -p 'ExecStop=sleep 5' sleep infinity
}

a_shutdown_unmounts_before_any_member_goes() {
	[[ $(xargs </mounted-at-stop) == '0 0 0 0 0' ]]
}

# With commit=600 nothing but the sync can make these durable.
prepare_bare_sync() {
	mount -o remount,commit=600 /srv/wide
	mkfs.platterfs -q --size 64M /image
	mount -t platterfs -o commit=600 /image /mnt
	cp /usr/bin/bash /srv/wide/synced
	cp /usr/bin/bash /mnt/synced
}

a_frozen_login_session_does_not_hold_up_sync() {
	systemd-run -q --slice=user.slice sleep infinity
	systemd-run -q --slice=user.slice --scope mount -t platterfs $disk-SLOW /mnt
	systemctl freeze user.slice
	{ sync && touch /run/synced; } &
	timeout 30 sh -c 'until [ -e /run/synced ]; do sleep 1; done' || local late=1
	systemctl thaw user.slice
	wait
	umount /mnt
	[[ ! -v late ]]
}

a_service_can_write_while_the_system_shuts_down() {
	cmp /usr/bin/bash /srv/data/last-words
}

a_pool_with_a_missing_member_stays_unmounted_and_names_it() {
	await_mount /data
	[[ -z $(findmnt /data) ]]
	journalctl -b -o cat -u data.mount | grep 'serial.*\bB\b'
}

a_mirror_mounts_without_its_other_half_and_says_so() {
	await_mount /srv/mirror
	cmp /usr/bin/bash /srv/mirror/unsynced
	dd if=/usr/bin/bash of=/srv/mirror/alone conv=fsync
	journalctl -b -o cat | grep 'serial.*\bHALF2\b'
}

the_health_check_tells_the_journal() {
	systemctl is-enabled platterfs-health.timer
	systemctl start platterfs-health.service || true
	journalctl -b -o cat -p warning -u platterfs-health.service | grep /srv/mirror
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
	mount -t platterfs /image /mnt
	cmp /usr/bin/bash /mnt/synced
	umount /mnt
}

a_member_that_returns_brings_its_files() {
	verify unsynced
	platterfs device list /data
	[[ $(platterfs device list /data | grep -c active) == 2 ]]
}

a_half_that_returns_catches_up_by_itself() {
	timeout 120 sh -c 'until platterfs status /srv/mirror; do sleep 2; done'
	umount /srv/mirror
	mount -t platterfs -o ro,degraded,device=/dev/absent $disk-HALF2 /mnt
	[[ $(platterfs device list /mnt | grep -c active) == 1 ]]
	cmp /usr/bin/bash /mnt/alone
	umount /mnt
}

a_pool_outlives_the_disk_that_it_was_mounted_by() {
	platterfs layout -r /data copies=2
	platterfs protect /data
	mount -a
	mount -o remount,noatime /data
	systemd-run -q -u reader -p RequiresMountsFor=/data sleep infinity
	local named
	named=$(basename "$(realpath "$(findmnt -no SOURCE /data)")")
	echo 1 >"/sys/block/$named/device/../remove"
	udevadm settle
	[[ ! -e /dev/$named ]]
	sleep 3
	systemctl daemon-reload
	systemctl is-active data.mount reader
	cp /usr/bin/bash /data/unplugged
	sync /data/unplugged
	echo 3 >/proc/sys/vm/drop_caches
	cmp /usr/bin/bash /data/unsynced
	mount -a
	mount -o remount,relatime /data
	systemctl stop data.mount
	[[ -z $(findmnt /data) ]]
}

two_copies_fit() {
	mkfs.platterfs -qf --size 100M --copies 2 "$@" 2>/run/complaint && return
	grep 'count as one' /run/complaint || exit
	false
}

devices_on_one_drive_count_as_one_disk() {
	local nvme=/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl first
	first=$(realpath "${nvme}_first" | sed 's/n[12]$//')
	if two_copies_fit "$first"n[12]; then false; fi
	two_copies_fit "${first}n1" "${nvme}_second"
	two_copies_fit /dev/sd[ab]
	printf '%s\n' '0 131072 linear /dev/sda 0' '131072 131072 linear /dev/sdb 0' | dmsetup create spanning
	dmsetup create beside --table '0 262144 linear /dev/sdb 262144'
	dmsetup create across --table '0 262144 linear /dev/sda 262144'
	udevadm settle
	if two_copies_fit /dev/mapper/{spanning,beside}; then false; fi
	two_copies_fit /dev/mapper/{across,beside}
	if two_copies_fit /dev/mapper/{across,beside,spanning}; then false; fi
	two_copies_fit /dev/mapper/spanning "${nvme}_second" --hdd "${nvme}_second"
	udevadm settle
	dmsetup remove spanning beside across
}

a_hidden_write_cache_is_flushed_or_reported() {
	local tracing=/sys/kernel/tracing event=events/scsi/scsi_dispatch_cmd_start
	[[ $(</sys/block/sda/queue/write_cache) == 'write through' ]]
	dmsetup create above --table '0 262144 linear /dev/sda 2048'
	udevadm settle
	[[ -z $(mkfs.platterfs -qf /dev/mapper/above 2>&1) ]]
	mount -t platterfs /dev/mapper/above /mnt
	echo 'opcode == 0x35' >$tracing/$event/filter
	echo 1 >$tracing/$event/enable
	for _ in 1 2 3; do echo line | dd of=/mnt/file conv=fsync; done
	(($(grep -c SYNCHRONIZE_CACHE $tracing/trace) >= 3))
	platterfs status /mnt
	umount /mnt
	# The kernel refuses the command to an ordinary user.
	udevadm settle
	mknod -m 666 /dev/anybodys b "0x$(stat -Lc %t /dev/mapper/above)" "0x$(stat -Lc %T /dev/mapper/above)"
	local nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
	"${nobody[@]}" mkfs.platterfs -qf /dev/anybodys 2>&1 | grep 'write cache'
	install -d -o nobody /run/own
	"${nobody[@]}" mount.platterfs /dev/anybodys /run/own
	("${nobody[@]}" platterfs status /run/own || true) | grep 'write cache'
	umount /run/own
}

a_leg_of_a_mirror_is_refused() {
	local legs=(/dev/nvme?n1)
	wipefs -aq "${legs[@]}"
	mdadm --create /dev/md0 --run --level=1 --raid-devices=2 --metadata=1.0 --assume-clean "${legs[@]}"
	mkfs.platterfs -qf /dev/md0
	udevadm settle
	mdadm --stop /dev/md0
	(mount -t platterfs "${legs[0]}" /mnt 2>&1 || true) | grep 'RAID array'
	udevadm settle
	mdadm --stop --scan # udev may have begun to assemble the array by itself
	mdadm --assemble --run /dev/md0 "${legs[@]}"
	mount -t platterfs /dev/md0 /mnt
	umount /mnt
	# Each leg shows the array's partitions too.
	udevadm settle
	echo , | sfdisk -q --wipe always -X dos /dev/md0
	udevadm settle
	mkfs.platterfs -qf /dev/md0p1
	udevadm settle
	mdadm --stop /dev/md0
	partx --update "${legs[0]}"
	(fsck.platterfs -y "${legs[0]}p1" 2>&1 || true) | grep 'RAID array'
}

waiting_for_sync_causes_no_commit() {
	mount -o remount,commit=600 /srv/data
	local counters before
	counters=/sys/class/block/$(basename "$(realpath $disk-LONE-part1)")/stat
	echo unsynced >/srv/data/file
	before=$(awk '{ print $5 }' "$counters")
	sleep 40 # the kernel writes what has been dirty for 30
	[[ $(awk '{ print $5 }' "$counters") == "$before" ]]
	sync
	[[ $(awk '{ print $5 }' "$counters") != "$before" ]]
}

the_core_of_the_mount_tests_passes() {
	cd /tests
	# The emulator is too slow for the two tests of a signal under load. No thread waits for pages on this kernel.
	PLATTERFS_BUILD=/build python3 -m pytest -q --tb=short mount/test_{posix,listings,mappings,system}.py \
		-k 'not (loop4k or a_signal_waits or busy_programs or during_chattr)'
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
	check undo_brings_back_what_network_clients_removed
	check a_drive_under_luks_and_lvm_is_named_asked_and_stopped
	check a_frozen_login_session_does_not_hold_up_sync
	check a_pool_is_made_of_mapped_devices
	systemd-run -q -p RequiresMountsFor=/srv/data -p 'ExecStop=cp /usr/bin/bash /srv/data/last-words' sleep infinity
	systemctl reboot
	;;
3)
	await_mount /srv/data
	check a_service_can_write_while_the_system_shuts_down
	check a_shutdown_unmounts_before_any_member_goes
	check a_pool_with_a_missing_member_stays_unmounted_and_names_it
	check a_mirror_mounts_without_its_other_half_and_says_so
	check the_health_check_tells_the_journal
	check a_degraded_pool_is_writable_and_not_healthy
	cp /usr/bin/bash /srv/data/synced
	sync /srv/data/synced
	prepare_bare_sync
	sync
	echo b >/proc/sysrq-trigger
	;;
4)
	for mount in "${mounts[@]}"; do await_mount "$mount"; done
	check a_reset_keeps_what_was_synced
	check a_member_that_returns_brings_its_files
	check a_half_that_returns_catches_up_by_itself
	check a_pool_outlives_the_disk_that_it_was_mounted_by
	check devices_on_one_drive_count_as_one_disk
	check a_hidden_write_cache_is_flushed_or_reported
	check a_leg_of_a_mirror_is_refused
	check waiting_for_sync_causes_no_commit
	check the_core_of_the_mount_tests_passes
	systemctl poweroff
	;;
esac
