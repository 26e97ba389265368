#include "write/writer.h"

#include "place/siblings.h"

struct file *writer_file_get(struct writer *writer, struct inode *inode)
{
	struct file *file = file_get(writer->cache, inode);
	if (!file->writes) {
		file->writes = allocate(sizeof *file->writes);
		uint64_t guess = siblings_devices(writer->placer, inode);
		*file->writes = (struct file_writes){
			.file = file, .devices = guess ? guess : writer->latest_devices, .class = QUEUE_LONG};
	}
	return file;
}

struct file *writer_lock_file(struct writer *writer, struct inode *inode)
{
	struct file *file = writer_file_get(writer, inode);
	mutex_lock(writer->runtime, &inode->changing);
	return file;
}

int writer_unlock_file(struct writer *writer, struct file *file, int result)
{
	mutex_unlock(writer->runtime, &file->inode->changing);
	file_put(writer->cache, file);
	return result;
}

void writer_opened(struct writer *writer, struct inode *inode)
{
	place_opened(&writer_file_get(writer, inode)->writes->hints, inode);
}

void writer_closed(struct writer *writer, struct inode *inode)
{
	place_closed(writer->placer, &inode->file->writes->hints, inode);
	if (inode_size_blocks(inode) <= PACKED_FILE_BLOCKS)
		inode->file->writes->written_to = 0;
	if (inode->file->writes->awaits_size) {
		writer->pass_wanted = true;
		service_wake(&writer->submitter);
	}
	file_put(writer->cache, inode->file);
}

void writer_note_error(struct writer *writer, struct file *file)
{
	if (!file->writes->error)
		file_get(writer->cache, file->inode);
	writer->error = file->writes->error = -EIO;
}

int writer_take_error(struct writer *writer, struct inode *inode)
{
	struct file *file = inode->file;
	int error = file && file->writes ? file->writes->error : 0;
	if (error) {
		file->writes->error = 0;
		file_put(writer->cache, file);
	}
	return error;
}
