// SPDX-License-Identifier: MIT
/* What an image file's first and last bytes say of it. Served raw, another format would be destroyed. */
#include <endian.h>

#include "format.h"
#include "log.h"
#include "util.h"

#define TAR_BLOCK_SIZE 512
#define TRAILER_SIZE   512
#define ZIP_END_SIZE   22 /* of its last record, which counts its members */

/* Each command is followed by the file's name, and then by the separator and the output's name. */
#define QEMU(format)	 "qemu-img convert -f " format " -O raw", ""
#define PIPE(tool)	 tool " -dc <", "> "
#define EXTRACT(command) command, NULL
#define MAGIC(text)	 text, sizeof(text) - 1

static const struct format {
	const char *name;
	unsigned at;
	const char *magic;
	size_t len;
	const char *command;
	const char *separator; /* NULL for an archive, whose members have names of their own */
} formats[] = {
	{ "qcow", 0, MAGIC("QFI\xfb\0\0\0\1"), QEMU("qcow") },
	{ "qcow2", 0, MAGIC("QFI\xfb"), QEMU("qcow2") },
	{ "qed", 0, MAGIC("QED\0"), QEMU("qed") },
	{ "vmdk", 0, MAGIC("KDMV"), QEMU("vmdk") },
	{ "vmdk", 0, MAGIC("COWD"), QEMU("vmdk") },
	{ "vmdk", 0, MAGIC("# Disk DescriptorFile"), QEMU("vmdk") },
	{ "vhdx", 0, MAGIC("vhdxfile"), QEMU("vhdx") },
	{ "vdi", 64, MAGIC("\x7f\x10\xda\xbe"), QEMU("vdi") },
	{ "vhd", 0, MAGIC("conectix"), QEMU("vpc") },
	{ "parallels", 0, MAGIC("WithoutFreeSpace"), QEMU("parallels") },
	{ "parallels", 0, MAGIC("WithouFreSpacExt"), QEMU("parallels") },
	{ "Android sparse", 0, MAGIC("\x3a\xff\x26\xed"), "simg2img", "" },
	{ "gzip", 0, MAGIC("\x1f\x8b\x08"), PIPE("gzip") },
	{ "compress", 0, MAGIC("\x1f\x9d\x90"), PIPE("gzip") },
	{ "xz", 0, MAGIC("\3757zXZ\0"), PIPE("xz") },
	{ "lzma", 0, MAGIC("\x5d\0\0"), PIPE("xz -F lzma") },
	{ "lzip", 0, MAGIC("LZIP\1"), PIPE("lzip") },
	{ "lzop", 0, MAGIC("\x89LZO\0\r\n"), PIPE("lzop") },
	{ "zstd", 0, MAGIC("\x28\xb5\x2f\xfd"), PIPE("zstd") },
	{ "zstd", 0, MAGIC("\x50\x2a\x4d\x18"), PIPE("zstd") }, /* as pzstd starts it */
	{ "bzip2", 4, MAGIC("1AY&SY"), PIPE("bzip2") },
	{ "lz4", 0, MAGIC("\x04\x22\x4d\x18"), PIPE("lz4") },
	{ "lz4", 0, MAGIC("\x02\x21\x4c\x18"), PIPE("lz4") },
	{ "7z", 0, MAGIC("7z\xbc\xaf\x27\x1c"), EXTRACT("7z x") },
	{ "zip", 0, MAGIC("PK\3\4"), EXTRACT("unzip") },
	{ "rar", 0, MAGIC("Rar!\x1a\x07"), EXTRACT("unrar x") },
	{ "cab", 0, MAGIC("MSCF\0\0\0\0"), EXTRACT("7z x") },
	{ "wim", 0, MAGIC("MSWIM\0\0\0"), EXTRACT("7z x") },
	{ "xar", 0, MAGIC("xar!\0"), EXTRACT("7z x") },
	{ "rpm", 0, MAGIC("\xed\xab\xee\xdb"), EXTRACT("7z x") },
	{ "ar", 0, MAGIC("!<arch>\n"), EXTRACT("ar xv") },
	{ "cpio", 0, MAGIC("07070"), EXTRACT("cpio -idv --no-absolute-filenames <") },
};

/* These take more than a magic number at the start to tell. */
static const struct format zip_of_one_file = { "zip", .command = "unzip -p", "> " },
			   tar_of_one_file = { "tar", .command = "tar -xOf", "> " },
			   tar_of_several = { "tar", .command = EXTRACT("tar -xvf") },
			   dmg = { "dmg", .command = QEMU("dmg") };

/* The oldest tar headers have no magic number, so this tests the checksum. */
static bool is_tar_header(const unsigned char *header)
{
	unsigned long sum = 0;
	char field[9] = "";

	for (int i = 0; i < TAR_BLOCK_SIZE; i++)
		sum += i >= 148 && i < 156 ? ' ' : header[i];
	memcpy(field, header + 148, 8);
	return *header && strtoul(field, NULL, 8) == sum;
}

static uint64_t get_tar_member_size(const unsigned char *header)
{
	char field[13] = "";
	uint64_t size;

	memcpy(field, header + 124, 12);
	memcpy(&size, field + 4, sizeof(size));
	return header[124] & 0x80 ? be64toh(size) : strtoull(field, NULL, 8);
}

static bool has_one_tar_member(int fd)
{
	unsigned char header[TAR_BLOCK_SIZE];
	int file_count = 0;
	uint64_t pos = 0;

	for (int i = 0; i < 16 && pread(fd, header, sizeof(header), (off_t)pos) == sizeof(header);
	     i++) {
		if (!is_tar_header(header))
			return file_count == 1 && !*header;
		/* Directories, and the headers that extend the next one, are not files. */
		file_count += !header[156] || !strchr("5xgLK", header[156]);
		pos += TAR_BLOCK_SIZE +
		       ((get_tar_member_size(header) + TAR_BLOCK_SIZE - 1) & -TAR_BLOCK_SIZE);
	}
	return false;
}

static bool read_trailer(int fd, unsigned char trailer[TRAILER_SIZE], off_t *pos)
{
	*pos = lseek(fd, 0, SEEK_END) - TRAILER_SIZE;
	return pread(fd, trailer, TRAILER_SIZE, *pos) == TRAILER_SIZE;
}

static const struct format *find_format(int fd)
{
	unsigned char head[TAR_BLOCK_SIZE] = { 0 }, trailer[TRAILER_SIZE] = { 0 };

	if (pread(fd, head, sizeof(head), 0) < 0)
		return NULL;
	if (is_tar_header(head))
		return has_one_tar_member(fd) ? &tar_of_one_file : &tar_of_several;
	read_trailer(fd, trailer, &(off_t){ 0 });
	if (!memcmp(trailer, MAGIC("koly\0\0\0\4")))
		return &dmg;
	if (!memcmp(head, MAGIC("PK\3\4")) &&
	    !memcmp(trailer + TRAILER_SIZE - ZIP_END_SIZE, MAGIC("PK\5\6\0\0\0\0\1\0\1\0")))
		return &zip_of_one_file;
	for (const struct format *f = formats; f < formats + ARRAY_SIZE(formats); f++)
		if (!memcmp(head + f->at, f->magic, f->len))
			return f;
	return NULL;
}

/* The command must overwrite nothing, least of all its own input. */
static const char *choose_output_name(void)
{
	static char name[24] = "disk.raw";

	for (int i = 2; !access(name, F_OK); i++)
		sprintf(name, "disk%d.raw", i);
	return name;
}

/* Refuses a file that is not a raw image. fd must not be for direct I/O. Returns an exit status. */
int format_check(int fd, const char *file)
{
	const struct format *f = find_format(fd);

	if (!f)
		return 0;
	return fail(
		"%s: is in %s format, not a raw image; use --raw to serve its bytes anyway, or %s: %s %s%s",
		file, f->name, f->separator ? "convert it" : "extract its files", f->command,
		shell_quote(file),
		f->separator ? xformat(" %s%s", f->separator, choose_output_name()) : "");
}

/* A fixed VHD is a raw image and then a footer. Returns the footer's offset, or UNSET for none. */
int64_t format_find_vhd_footer(int fd)
{
	unsigned char footer[TRAILER_SIZE];
	uint32_t sum = 0, stored_sum;
	off_t pos;

	if (!read_trailer(fd, footer, &pos) || memcmp(footer, MAGIC("conectix")))
		return UNSET;
	for (int i = 0; i < TRAILER_SIZE; i++)
		sum += i >= 64 && i < 68 ? 0 : footer[i];
	memcpy(&stored_sum, footer + 64, sizeof(stored_sum));
	return be32toh(stored_sum) == ~sum ? pos : UNSET;
}

static bool has_gpt(int fd, int64_t pos)
{
	char magic[8];

	return pread(fd, magic, sizeof(magic), pos) == sizeof(magic) &&
	       !memcmp(magic, "EFI PART", sizeof(magic));
}

/* A GPT lies in block 1, so with the wrong block size the kernel finds no partitions. */
void format_check_gpt(int fd, const char *file, int64_t start, int64_t block)
{
	int64_t other = block == 512 ? 4096 : 512;

	if (has_gpt(fd, start + other) && !has_gpt(fd, start + block))
		notice("%s: its partition table is for %" PRId64 "-byte blocks; to see the "
		       "partitions, use --block-size %" PRId64,
		       file, other, other);
}
