import java.io.File;
import java.io.FileOutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** Hadoop's own HDFS and YARN in one process, on loopback. Writes the clients' settings to the given file. */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        String here = new File("data").getAbsolutePath();
        System.setProperty("test.build.data", here);
        Configuration conf = new YarnConfiguration();
        for (String service : new String[] {"resourcemanager", "nodemanager", "timeline-service"}) {
            conf.set("yarn." + service + ".bind-host", "127.0.0.1");
            conf.set("yarn." + service + ".hostname", "localhost");
        }
        conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "12288");
        conf.set("yarn.scheduler.capacity.root.queues", "default");
        conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
        conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
        conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
        conf.set("yarn.nodemanager.vmem-check-enabled", "false");
        conf.set("yarn.nodemanager.delete.debug-delay-sec", "3600");
        conf.set("fs.defaultFS", new MiniDFSCluster.Builder(conf).build().getURI().toString());
        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
        yarn.init(conf);
        yarn.start();
        yarn.waitForNodeManagersToConnect(60_000);

        Configuration client = new Configuration(false);
        client.set("fs.defaultFS", conf.get("fs.defaultFS"));
        client.set("dfs.replication", "1");
        for (String key : new String[] {"address", "scheduler.address", "webapp.address"}) {
            client.set("yarn.resourcemanager." + key, yarn.getConfig().get("yarn.resourcemanager." + key));
        }
        try (FileOutputStream file = new FileOutputStream(arguments[0])) {
            client.writeXml(file);
        }
        System.out.println("HDFS and YARN are up");
        Thread.currentThread().join();
    }
}
