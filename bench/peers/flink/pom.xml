<!-- Flink's DataStream API, its CEP library and its embedded cluster. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dsm</groupId>
  <artifactId>flink-peer</artifactId>
  <version>1</version>
  <properties>
    <peer.version>2.3.0</peer.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.flink</groupId>
      <artifactId>flink-streaming-java</artifactId>
      <version>${peer.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.flink</groupId>
      <artifactId>flink-clients</artifactId>
      <version>${peer.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.flink</groupId>
      <artifactId>flink-cep</artifactId>
      <version>${peer.version}</version>
    </dependency>
  </dependencies>
</project>
